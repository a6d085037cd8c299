"""GPU code objects: ELF, bundles, metadata, demangling, occupancy and disassembly."""
