"""Arrays and kernels that know nothing of users or items."""
