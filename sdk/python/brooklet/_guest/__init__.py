"""Implements the guest interface over a user's functions.

`wit_world` holds the bindings that componentize-py generates from `wit/function.wit`, so this
package can be imported only where those are.
"""
