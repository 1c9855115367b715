"""The search engine: one source, compiled once for each instruction set. docs/engine.md is the tour.

    rows --> repeats --> project --> tree --> pack          (build, as much as the queries repay)

                    +--> scan    float64 lanes: every row, or the tree's nearest leaves --+
    query --> search|                                                                     +--> pool
                    +--> screen  boxes, then byte tiles (or float32), then full bytes  ---+

Everything left of the pool only bounds a row's *key*: its distance, squared for the Euclidean family.
The pool turns the few rows that remain into exact distances (metrics) and sorts them (order).
The parts are included rather than cimported, so that the C compiler can inline across them.
"""

include "memory.pyx"
include "order.pyx"
include "rows.pyx"
include "metrics.pyx"
include "tile.pyx"
include "codes.pyx"
include "segment.pyx"
include "repeats.pyx"
include "project.pyx"
include "tree.pyx"
include "pack.pyx"
include "pool.pyx"
include "scan.pyx"
include "bounds.pyx"
include "screen.pyx"
include "desk.pyx"
include "search.pyx"
