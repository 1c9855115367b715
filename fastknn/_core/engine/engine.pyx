"""The search engine: one source, compiled once for each instruction set. docs/engine.md is the tour.

    build:  intake --> segment --> repeats --> tree,  or  project --> cells --> pack

                               +--> scan     exact sums: every row, or the nearest leaves ------+
                               +--> flock    the nearest leaves, for 16 queries at once --------+
    query:  search --> batch --+--> skim     float32: every row, for few queries or rows -------+--> pool
                               +--> podium   float32: a small table, for many queries ----------+
                               +--> screen   boxes --> sweep --> sift --> hits, with bounds ----+
                               +--> pairs    query_self: sweep, but each pair only once --------+

Everything left of the pool only bounds a row's *key*: its distance, squared for the Euclidean family.
The pool turns the few that remain into exact distances (measure, metrics, integers) and sorts them
(order, network). A call chooses among the searches by their costs (ways), each thread has its own memory for
them (desk), equal queries share one answer (echo), and answers within a radius are joined (ledger).
The parts are included rather than cimported, so that the C compiler can inline across them.
"""

# For the parts. The linter reads each file alone, and would call these unused.
cimport numpy as cnp
from libc.float cimport DBL_MAX, FLT_MAX  # no-cython-lint
from libc.math cimport INFINITY, M_PI, asin, cos, fabs, floor, frexp, log2, pow, sin, sqrt  # no-cython-lint
from libc.stdint cimport *
from libc.stdlib cimport free, malloc  # no-cython-lint
from libc.string cimport memcmp, memcpy, memmove, memset  # no-cython-lint

from fastknn._core.arrays cimport LARGE, LINE, allocate, empty  # no-cython-lint
from fastknn._core.simd cimport *
from fastknn._core.threads cimport run, stopped, thread_count, threads_for  # no-cython-lint

import math  # no-cython-lint
from contextlib import suppress  # no-cython-lint

import numpy as np  # no-cython-lint

cnp.import_array()

include "memory.pyx"
include "backoff.pyx"
include "order.pyx"
include "divisor.pyx"
include "rows.pyx"
include "ahead.pyx"
include "metrics.pyx"
include "sphere.pyx"
include "tile.pyx"
include "intake.pyx"
include "steps.pyx"
include "codes.pyx"
include "segment.pyx"
include "points.pyx"
include "integers.pyx"
include "repeats.pyx"
include "project.pyx"
include "route.pyx"
include "tree.pyx"
include "gaps.pyx"
include "origins.pyx"
include "survey.pyx"
include "mix.pyx"
include "pack.pyx"
include "cells.pyx"
include "groups.pyx"
include "pool.pyx"
include "network.pyx"
include "measure.pyx"
include "sharpen.pyx"
include "scan.pyx"
include "ranks.pyx"
include "flock.pyx"
include "landing.pyx"
include "skim.pyx"
include "bounds.pyx"
include "hits.pyx"
include "sift.pyx"
include "sweep.pyx"
include "opening.pyx"
include "screen.pyx"
include "table.pyx"
include "podium.pyx"
include "pairs.pyx"
include "ways.pyx"
include "ledger.pyx"
include "desk.pyx"
include "batch.pyx"
include "echo.pyx"
include "search.pyx"
include "columns.pyx"
include "product.pyx"
