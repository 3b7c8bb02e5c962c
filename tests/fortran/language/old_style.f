C     Fixed form as it was written: blanks anywhere, loops that share a
C     label, and a routine that has its own names for a common block.
      PROGRAM OLD
      IMPLICIT REAL*8 (A-H,O-Z)
      PARAMETER (N = 3 0)
      COMMON /COEF/ ALPHA, W(3)
      DIMENSION A(N,N), B(N,N)
      INTEGER OMP_GET_MAX_THREADS
      DATA A /900*1.5D0/
      SQUARE(X) = X*X + ALPHA
      ALPHA = .25D0
      DO 5 I = 1, 3
    5 W(I) = I
      DO 10 J = 1, N
C$ACC KERNELS LOOP
      DO10I=1,N
         IF (I.EQ.J) GO TO 10
         A(I,J) = SQUARE(DBLE(I)) + WEIGH(J)
   10 CONTINUE
C$ACC PARALLEL LOOP COLLAPSE(2) COPYIN(/COEF/)
C$ACC& REDUCTION(MAX:BIG)
      DO 20 J = 1, N
      DO 20 I = 1, N
   20 B(I,J) = A(J,I) * W(2)
C$ACC END PARALLEL LOOP
      KOUNT = 0
!@acc KOUNT = OMP_GET_MAX_THREADS() - 1
C$ACC KERNELS
      DO 30 J = 1, N
         IF (B(3,J) .GT. 3 0.) KOUNT = KOUNT + 1
   30 CONTINUE
C$ACC END KERNELS
      WRITE (*, 90) A(7,3), A(4,4), B(2,29), KOUNT
   90 FORMAT (1X, 3F12.3, ' AND
     1 ', I4)
      END
      DOUBLE PRECISION FUNCTION WEIGH(K)
C$ACC ROUTINE SEQ
      DOUBLE PRECISION SHIFT, V
      COMMON /COEF/ SHIFT, V(3)
      WEIGH = V(MOD(K,3)+1) * K + SHIFT
      END
