"""States typed trees as formulas, and has Z3 solve them. docs/proofs.md says what is exact and what is guessed."""
