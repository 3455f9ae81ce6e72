"""The part of Ascend's API that components import, as Dripstone provides it."""
