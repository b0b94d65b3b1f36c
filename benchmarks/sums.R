# Time a peer on a table of sums.py. Prints seconds, and then the job's figures.
suppressMessages({library(mgcv); library(lme4)})
args <- commandArgs(TRUE)
t <- read.csv(args[2], stringsAsFactors = TRUE)
held <- t[t$held == 1, ]; train <- t[t$held == 0, ]
rmse <- function(fit) sqrt(mean((predict(fit, held) - held$y)^2))
job <- switch(args[1],
  crossed = function() {
    found <- VarCorr(lmer(y ~ x + (1 | a) + (1 | b), train))
    sqrt(c(found$a, found$b))
  },
  additive = function() rmse(bam(
    y ~ s(a, k = 20, bs = "cr") + s(b, k = 20, bs = "cr") + s(c, k = 20, bs = "cr") +
      s(d, k = 20, bs = "cr"), data = train, discrete = TRUE)),
  diamonds = function() rmse(bam(
    y ~ s(carat, k = 20) + s(depth, k = 20) + s(table, k = 20) + cut + color + clarity,
    data = train, discrete = TRUE)))
if (args[1] != "crossed") invisible(job())
seconds <- system.time(figures <- job())[["elapsed"]]
cat(seconds, figures)
