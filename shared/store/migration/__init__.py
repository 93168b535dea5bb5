"""From format 1 to format 2. Nothing outside this folder knows format 1.

Each step is one script, which changes only what is still as it was read. So a migration may be killed
anywhere, and several may run at once. Key names are spelled out, since they are those of that time.
"""
