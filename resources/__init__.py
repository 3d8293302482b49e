"""Icons and examples that ship with PowerMemo."""
