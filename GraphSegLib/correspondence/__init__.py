"""From masks and drawn curves to landmarks that correspond between cases."""
