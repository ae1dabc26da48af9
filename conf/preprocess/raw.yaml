# Nothing at all: a pipeline of your own gets a table as a data frame
