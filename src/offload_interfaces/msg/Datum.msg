# From the supervisor to the link to an autopilot: the site that it is on. It is not for users.
bool is_on_site
float64 latitude  # of the site's anchor
float64 longitude
float64 offset  # metres from the autopilot's altitude to the site's z
bool is_known  # that offset was measured, or given
