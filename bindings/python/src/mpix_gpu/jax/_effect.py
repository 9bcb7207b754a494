"""The effects that keep JAX and XLA from dropping, repeating or reordering a call."""

from jax._src import effects  # JAX has no public way to declare an ordered effect


class Communication(effects.Effect):  # type: ignore[misc]
    def __repr__(self) -> str:
        return type(self).__name__


class OrderedCommunication(Communication):
    pass


# All queues share it. Calls on two queues would deadlock if two ranks ordered them differently.
ORDER = OrderedCommunication()
# If a function that is compiled ahead of time has only ordered effects, JAX omits their tokens from
# its second call on. An unordered effect prevents that.
EFFECTS = frozenset([ORDER, Communication()])

effects.ordered_effects.add_type(OrderedCommunication)
effects.lowerable_effects.add_type(Communication)
effects.control_flow_allowed_effects.add_type(Communication)
effects.custom_derivatives_allowed_effects.add_type(Communication)
# A peer may need the gradient of a call whose result this rank ignores.
effects.partial_eval_kept_effects.add_type(Communication)
