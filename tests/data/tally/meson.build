project('tally', 'c')
library = shared_library('tally', 'count.c', 'spare.c', include_directories: 'include')
executable('one', 'one.c', link_with: library, include_directories: 'include')
