"""How the parameters change from row to row: not at all, or by forgetting, a window or drift."""

from bayeslsq.dynamics.base import Dynamics, Static
from bayeslsq.dynamics.drift import Drift
from bayeslsq.dynamics.forgetting import Forgetting
from bayeslsq.dynamics.window import Window

__all__ = ["Drift", "Dynamics", "Forgetting", "Static", "Window"]
