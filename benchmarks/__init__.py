"""The benchmarks; docs/benchmarks.md gives the commands and the method.

    race, sweep      the fixed cases and the seeded ones, each run as a `contest`
    figures          measurements that are not a race between searches
    contest          one case: time fastknn, check its answers, time the peers
    entrants         how each library is called
    processes        a fresh process for each measurement

Libraries are imported where they are called, so that no process loads another's thread pool.
"""
