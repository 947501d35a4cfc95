"""The admission plugins. `admission.plugin_table` names them and gives their order."""
