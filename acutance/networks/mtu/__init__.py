"""Son, Lee, Cho and Lee, "Real-Time Video Deblurring via Lightweight Motion Compensation", Pacific Graphics 2022."""
