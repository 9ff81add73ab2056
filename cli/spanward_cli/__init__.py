"""The `spanward` command. `replaying` and `demo` are where the roles meet."""
