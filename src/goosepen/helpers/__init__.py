"""Code that reads what a pen wrote. Each helper runs in a process that is confined to its job."""
