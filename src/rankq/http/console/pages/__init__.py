"""One file for each page. Looking at a page logs nothing and stores nothing."""
