"""What runs inside the worker. Nothing else imports these modules, or Paddle."""
