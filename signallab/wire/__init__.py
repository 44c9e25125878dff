"""How our processes start each other and talk."""
