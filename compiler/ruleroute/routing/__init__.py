"""Classifies each rule and decides where it is enforced."""
