# All that a decision needs to know of one server. A figure that is not known is NaN.
builtin_interfaces/Time stamp
string name
string tier  # "edge" or "cloud"
bool reachable
float64 rtt_ms
float64 recent_rtt_ms  # of the last few probes, unsmoothed
float64 loss_percent  # of round trips
float64 speed_mbps
float64 mos
float64 queue_wait  # seconds
uint32 cores
uint32 free_cores  # not taken by other drones
uint64 unsynced_bytes
bool prepared
string problem  # why it is not reachable, or cannot take the map
uint64 bytes_sent  # so far, with an allowance for headers
uint64 bytes_received
