"""`python -m benchmarks` runs the library's benchmark."""

from benchmarks.library import main

main()
