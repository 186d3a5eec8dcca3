"""The supervisor and the follower. Nothing else moves the drone."""
