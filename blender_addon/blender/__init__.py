"""Small helpers over bpy, and what drives a job. Nothing here knows a tool or a result."""
