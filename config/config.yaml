# Each study is the name of a file in this folder, or the path of a study file.
studies: [jakstat, jakstat_one_shot, river]
results: results
