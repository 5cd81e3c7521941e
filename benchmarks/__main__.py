from benchmarks.library import main

main()
