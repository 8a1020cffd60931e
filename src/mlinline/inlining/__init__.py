"""What single inlining decisions are worth."""
