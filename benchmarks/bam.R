# Time mgcv's bam on the jobs of jobs.py. Prints seconds, then the error.
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
fastest <- function(job) {
  job()
  seconds <- c()
  while (length(seconds) < 3 || sum(seconds) < 6) {
    start <- Sys.time(); job()
    seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  }
  min(seconds)
}
if (args[1] == "line") {
  n <- as.integer(args[3]); input <- file(args[2], "rb")
  x <- readBin(input, "double", n); y <- readBin(input, "double", n); close(input)
  at <- seq(0.005, 0.995, length.out = 200)
  job <- function() {
    fit <- bam(y ~ s(x, k = 40, bs = "cr"), discrete = TRUE)
    basis <- function(at) predict(fit, data.frame(x = at), type = "lpmatrix")
    values <- basis(at)
    rows <- rbind(values, (basis(at + 1e-5) - values) / 1e-5)
    cbind(rows %*% coef(fit), sqrt(rowSums((rows %*% fit$Vp) * rows)))
  }
  cat(fastest(job), sqrt(mean((job()[1:200, 1] - sin(6 * at))^2)))
} else {
  all <- read.csv(args[2], stringsAsFactors = TRUE)
  held <- seq(1, nrow(all), 5); train <- all[-held, ]
  job <- function() {
    fit <- bam(log(price) ~ s(carat) + s(depth) + s(table) + cut + color + clarity, data = train)
    basis <- function(step) predict(fit, transform(train, carat = carat + step), type = "lpmatrix")
    row <- colMeans(basis(1e-5) - basis(0)) / 1e-5
    list(fit, row %*% coef(fit), row %*% fit$Vp %*% row)
  }
  cat(fastest(job), sqrt(mean((predict(job()[[1]], all[held, ]) - log(all$price[held]))^2)))
}
