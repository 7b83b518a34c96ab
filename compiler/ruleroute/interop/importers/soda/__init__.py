"""SodaCL, and Soda's contracts."""
