"""The channels that recall candidates, one a file. A file added here is found by itself."""
