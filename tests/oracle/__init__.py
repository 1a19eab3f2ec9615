"""The oracle plays generated runs on the real binary, and holds their traces against witnesses that are not hookspan.

Its modules, in the order in which a run passes through them:

    scenario      what a run consists of, and the Hypothesis strategy that draws one
    plan          a scenario spelled out: each reply of the model, each call and each answer of a hook
    model         serves the plan, and notes what it was sent and what it served
    app           the application, in a process of its own: it sends the prompts and has the callbacks
    tools         the tools that leave a stamp on disk
    play          sets the stage, runs the app, and gathers the witnesses and the trace of each way in
    witnesses     what happened, as far as anything but hookspan saw it
    checks        holds one trace against the witnesses
    differences   the findings that a way in cannot avoid
    mended        small runs whose traces were once wrong
"""
