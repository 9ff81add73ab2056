"""The built-in console, and the page furniture that reports share with it."""
