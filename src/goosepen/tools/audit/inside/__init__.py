"""What runs in the audit's pen, apart from the checks themselves."""
