include "engine/engine.pyx"
