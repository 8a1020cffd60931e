"""The compiler, the build tools and the native plugin."""
