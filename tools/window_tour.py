"""Walk through the panels in a real window as a user would, checking each step and taking screenshots.

With the extension installed, and `scrot` for the pictures (Blender's own screenshots are black without a GPU):

    xvfb-run -a -s "-screen 0 1160x900x24" blender --enable-event-simulate -p 0 0 1160 900 \\
        --python tools/window_tour.py -- [PART ...] FOLDER

The part `walkthrough` takes the pictures of docs/walkthrough.md, and needs the test assets in `SUPPLE_ASSETS`.

Any splats in that folder, as PLY, are imported too. Its `live_*.blend` files, which `python -m benchmarks.live scenes`
writes, are played with and without Live for their frame rate. Without a GPU, drawing costs more than Live does, so
run the part `live_rates` by itself, in a small window.
"""

import os
import sys
import traceback
from pathlib import Path

import bpy

sys.path.append(str(Path(__file__).parents[1]))  # Blender runs this file by itself, outside its package

from tools.tour.driving import open_sidebar
from tools.tour.live import live, live_rates
from tools.tour.objects import catch, soft_body, splats
from tools.tour.panels import every_panel, preferences
from tools.tour.posing import keep_out
from tools.tour.stages import folder, jiggle, polish, retarget, stages
from tools.tour.walkthrough import walkthrough


def main() -> None:
    bpy.context.preferences.view.show_splash = False
    bpy.context.preferences.system.viewport_aa = "FXAA"  # one pass, for it is drawn in software
    tools = (walkthrough, jiggle, retarget, polish, stages, folder, keep_out, live, soft_body, catch)
    parts, chosen = (*tools, every_panel, splats, live_rates, preferences), sys.argv[sys.argv.index("--") + 1 : -1]
    wanted = [open_sidebar, *(part for part in parts if part.__name__ in chosen or not chosen)]
    steps = (pause for part in wanted for pause in part())

    def advance() -> float:
        try:
            return next(steps)
        except StopIteration:
            os._exit(0)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    bpy.app.timers.register(advance, first_interval=2.0, persistent=True)


if __name__ == "__main__":
    main()
