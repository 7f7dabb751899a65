# Snakemake's lock outlives a killed run; each study has an operating-system lock instead.
nolock: true
rerun-incomplete: true
# Not `input`: how a wave is cut into jobs, and where the files lie, does not change a result.
rerun-triggers: [mtime, params, code]
keep-going: true
scheduler: greedy
