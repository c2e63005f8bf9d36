# The built-in schedules, selection and the public library.
