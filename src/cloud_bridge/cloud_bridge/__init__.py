"""The Zenoh link: wire format, map sync, certificates, the server and its client."""
