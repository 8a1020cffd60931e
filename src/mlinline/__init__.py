"""Train an inlining-for-size model for a stock Clang."""
