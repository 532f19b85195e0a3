usage:
  mandatory-flags:
    desc: Name the verdict as the target.
    flags: results/summary.json
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
