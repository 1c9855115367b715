runtime: str
forced_limit: int

def thread_count(n_jobs: int | None) -> int: ...
