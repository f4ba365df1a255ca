from guild_raytune.core import exit_handling
from guild_raytune.operations.search import main

exit_handling.run(main)
