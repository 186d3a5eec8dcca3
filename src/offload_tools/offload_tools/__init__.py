"""The `offload` command: demo, link emulator, reports and experiments."""
