"""What joins the packages below into the operations that users call."""
