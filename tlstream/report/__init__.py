"""The status in plain sentences, and the page that shows them."""
