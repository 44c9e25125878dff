"""Addresses that stand for public ones. Only the tests' own namespace has them."""

PUBLIC = "203.0.113.7"
PUBLIC_V6 = "2001:db8::7"
