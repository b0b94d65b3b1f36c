# Time mgcv or lme4 on a job of jobs.py. Prints seconds, then the error.
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
kind <- args[1]
fastest <- function(job) {
  seconds <- c()
  while (sum(seconds) < 2 || (length(seconds) < 3 && sum(seconds) < 15)) {
    start <- Sys.time(); result <- job()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = min(seconds), result = result)
}
rmse <- function(a, b) sqrt(mean((a - b)^2))
read_table <- function(input, n, names) {
  as.data.frame(sapply(names, function(name) readBin(input, "double", n), simplify = FALSE))
}
if (kind %in% c("bam", "adaptive")) {
  input <- file(args[2], "rb")
  tables <- lapply(seq_len(as.integer(args[4])), function(k) read_table(input, as.integer(args[3]), c("x", "y")))
  close(input)
  at <- seq(0.005, 0.995, length.out = 200)
  job <- function(table) {
    fit <- if (kind == "bam") bam(y ~ s(x, k = 40, bs = "cr"), data = table, discrete = TRUE)
      else gam(y ~ s(x, bs = "ad"), data = table, method = "REML")
    basis <- function(at) predict(fit, data.frame(x = at), type = "lpmatrix")
    values <- basis(at)
    rows <- rbind(values, (basis(at + 1e-5) - values) / 1e-5)
    cbind(rows %*% coef(fit), sqrt(rowSums((rows %*% fit$Vp) * rows)))
  }
  cat(fastest(function() job(tables[[1]]))$seconds,
      rmse(sapply(tables, function(table) job(table)[1:200, 1]), sin(6 * at)))
} else if (kind %in% c("gaussian", "binomial")) {
  input <- file(args[2], "rb")
  train <- read_table(input, as.integer(args[3]), c("a", "b", "c", "d", "y"))
  new <- read_table(input, 200, names(train))
  close(input)
  found <- fastest(function() predict(bam(
    y ~ s(a, k = 20, bs = "cr") + s(b, k = 20, bs = "cr") + s(c, k = 20, bs = "cr") +
      s(d, k = 20, bs = "cr"), data = train, family = kind, discrete = TRUE), new, se.fit = TRUE))
  cat(found$seconds, rmse(found$result$fit, new$y))
} else if (kind == "everyday") {
  all <- read.csv(args[2], stringsAsFactors = TRUE)
  train <- all[all$test == 0, ]; held <- all[all$test == 1, ]
  found <- fastest(function() suppressWarnings(predict(
    bam(as.formula(paste("y ~", args[3])), data = train, family = args[4], discrete = TRUE),
    held, se.fit = TRUE, type = "response")))
  fit <- found$result$fit
  cat(found$seconds, if (args[4] == "gaussian") rmse(fit, held$y)
      else -mean(log(pmax(ifelse(held$y == 1, fit, 1 - fit), 1e-6))))
} else if (kind == "crossed") {
  suppressMessages(library(lme4))
  train <- read.csv(args[2])
  found <- fastest(function() lmer(y ~ x + (1 | a) + (1 | b), train))
  cat(found$seconds, rmse(fitted(found$result), train$f))
} else {
  all <- read.csv(args[2], stringsAsFactors = TRUE)
  held <- all[seq(1, nrow(all), 5), ]; train <- all[-seq(1, nrow(all), 5), ]
  found <- fastest(function() {
    fit <- bam(log(price) ~ s(carat, k = 20, bs = "cr") + s(depth, k = 20, bs = "cr") +
      s(table, k = 20, bs = "cr") + cut + color + clarity, data = train, discrete = TRUE)
    predict(fit, held[1:200, ], se.fit = TRUE)
    fit
  })
  cat(found$seconds, rmse(predict(found$result, held), log(held$price)))
}
