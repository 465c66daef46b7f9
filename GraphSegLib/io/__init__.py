"""Reading and writing files. No other package opens one."""
