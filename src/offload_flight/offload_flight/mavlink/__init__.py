"""The link to an ArduPilot or PX4 autopilot. Its connection needs the extra `mavlink`."""
